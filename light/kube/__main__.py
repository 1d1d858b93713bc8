from light.cli.kube import main

if __name__ == "__main__":
    main()
