import sys

from crosspin.cli import main

sys.exit(main())
