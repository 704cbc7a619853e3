"""`python -m xnn`"""

from xnn.cli import main

if __name__ == "__main__":
    main()
