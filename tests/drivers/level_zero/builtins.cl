// The built-in functions that the kernels call in their loops, to be inlined there.
#define OVERLOAD __attribute__((overloadable))
typedef char char4 __attribute__((ext_vector_type(4)));

OVERLOAD unsigned long min(unsigned long a, unsigned long b) { return a < b ? a : b; }
OVERLOAD unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
OVERLOAD int any(char4 signs) { return (__builtin_astype(signs, unsigned) & 0x80808080u) != 0; }
