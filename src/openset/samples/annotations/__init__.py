"""Reading the images' classes from annotation files, with one module for each format."""
