from light.cli.horovod import main

if __name__ == "__main__":
    main()
