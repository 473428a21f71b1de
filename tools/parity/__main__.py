import sys

from tools.parity.program import main

sys.exit(main())
