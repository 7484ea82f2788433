from owcl_stream.cli.main import main

main()
