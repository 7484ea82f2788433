"""What runs on a workstation, with torch. Reach it through the `owcl` command."""
