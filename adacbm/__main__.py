from adacbm.cli import main

main()
