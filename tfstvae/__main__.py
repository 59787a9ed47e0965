import sys

from tfstvae.cli.main import main

sys.exit(main())
