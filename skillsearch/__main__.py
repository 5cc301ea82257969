from skillsearch.cli.main import main

raise SystemExit(main())
