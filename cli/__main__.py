from biotrial.cli.main import main

main()
