"""The command line: one module a command, which parses arguments, calls the library and prints."""
