// This must not compile, and the error must say why.
#include <smelt/smelt.hpp>

int main() { smelt::eval(smelt::ones<float>({2}) + smelt::ones<double>({2})); }
