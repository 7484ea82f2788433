"""What is on disk: all SQL, the head's file, backups, migration and shared files."""
