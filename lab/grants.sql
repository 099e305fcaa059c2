GRANT SELECT, UPDATE (name, updated_at) ON nova_api.instance_groups TO 'lifeboat'@'%';
GRANT SELECT, UPDATE (policy, rules, updated_at) ON nova_api.instance_group_policy TO 'lifeboat'@'%';
