"""The command line, the console window and the HTML reports; each action calls one workflow."""
