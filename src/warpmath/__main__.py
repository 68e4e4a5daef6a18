from warpmath.cli.main import program

program()
