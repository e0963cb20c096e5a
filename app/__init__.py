"""The MONAI Deploy application, the command line and the PACS listener."""
