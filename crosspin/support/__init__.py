"""What every part needs: files, caches, processes and the bundled data."""
