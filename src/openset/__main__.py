from openset.cli import main

main()
