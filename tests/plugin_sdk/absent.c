/* A library that is no plugin, and that a plugin needs but cannot find. */
int keel_absent(void) { return 0; }
