from nmtflow.cli import main

main()
