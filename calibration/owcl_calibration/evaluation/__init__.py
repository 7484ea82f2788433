"""`owcl eval`: it embeds a data set, splits it into tasks, runs each method, and scores it."""
