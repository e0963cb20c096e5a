# For `monai-deploy package`. docs/container.md has the command.
application:
  title: Reliomics
  version: 0.2.0
  input-formats: [file]
  output-formats: [file]

resources:
  cpu: 2
  gpu: 0
  memory: 4Gi
