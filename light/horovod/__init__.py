"""`light horovod` builds Horovod for this environment."""
