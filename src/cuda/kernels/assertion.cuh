// Tells the host where a condition does not hold.
extern "C" __global__ void kernel(const Args args) {
  begin_kernel();
  if (!*args.condition) *static_cast<volatile uint32_t*>(args.status) = BAD_SIZE;
  *args.zero = 0;
}
