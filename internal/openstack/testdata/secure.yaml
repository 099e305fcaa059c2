clouds:
  overcloud:
    auth:
      password: hunter2
  edge:
    auth:
      application_credential_secret: hunter3
