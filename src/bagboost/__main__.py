from bagboost.cli.app import main

main()
