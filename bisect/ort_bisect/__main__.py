from ort_bisect.cli import main

main()
