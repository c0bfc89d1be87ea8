from memtrial.cli import main

main()
