clouds:
  overcloud:
    auth:
      auth_url: https://keystone.example.test:5000
      username: lifeboat
      project_name: service
      user_domain_name: Default
      project_domain_id: default
    region_name: regionOne
    interface: internal
    identity_api_version: 3
    verify: false
  edge:
    auth_type: v3applicationcredential
    auth:
      auth_url: https://edge.example.test/identity/v3
      application_credential_id: "0123abcd"
    regions:
      - north
      - name: south
        values:
          compute_endpoint_override: https://nova.south.example.test/v2.1
