#include <stdio.h>
#include <stdlib.h>
static int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
static void show(int n) { printf("%d\n", n); }
int main(int argc, char **argv) {
    show(factorial(atoi(argv[1])));
    show(argc);
    return 0;
}
