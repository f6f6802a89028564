"""Tools that every other package uses: errors, progress, threads, caches and safe writing."""
