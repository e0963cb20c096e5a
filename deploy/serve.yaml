# The service's settings under compose.yaml. docs/service.md lists them all.
host: 0.0.0.0
port: 11112
allowed_callers: [ORTHANC@orthanc]
destination: ORTHANC@orthanc:4242
source: ORTHANC@orthanc:4242
spool: /var/spool/reliomics
output: /var/holoscan/output
