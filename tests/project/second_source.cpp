// Linked beside each example on the single headers, to show that they define nothing twice.
#include <requant/requant.hpp>
#include <requant/requant_full.hpp>
