"""One verb a file or folder. The commands, the estimators and the pages all call these."""
