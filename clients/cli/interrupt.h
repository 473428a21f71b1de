/* Lets a long command stop in good order on Ctrl-C or SIGTERM. A second signal ends the process. */
#ifndef FV_CLI_INTERRUPT_H
#define FV_CLI_INTERRUPT_H

#include <stdbool.h>

void fv_interrupt_catch(void);
bool fv_interrupted(void);
/* Lets the first signal end the process again, and ends it now if one has come. */
void fv_interrupt_release(void);

#endif
