import sys

from tbwriter._cli import main

sys.exit(main())
