from light.cli.serve import main

if __name__ == "__main__":
    main()
