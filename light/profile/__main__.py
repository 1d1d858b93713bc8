from light.cli.profile import main

if __name__ == "__main__":
    main()
