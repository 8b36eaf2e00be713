"""One module for each subject. Its ``run(options, folder)`` yields rows of the table."""
