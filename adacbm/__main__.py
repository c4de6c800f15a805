from adacbm.cli.app import main

main()
