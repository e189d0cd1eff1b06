from photopsy.app.cli import main

main()
