"""`light profile`: runs a job briefly, and says where its time goes and what to change."""
