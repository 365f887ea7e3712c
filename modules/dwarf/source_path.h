/* Makes the paths in debug info fit to show and to open. */
#pragma once

/* `path` without "." and "..", as far as it can do without them. Free it with g_free. */
char *source_path_tidy(const char *path);
