from fanfold_cli.main import main

main()
