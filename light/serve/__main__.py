from light.serve.cli import main

if __name__ == "__main__":
    main()
