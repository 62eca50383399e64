// Each value is preceded by a byte that says how to read it. What was read must pack to the same.

#include <cstdlib>

#include "common/pack.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view input(reinterpret_cast<const char*>(data), size);
  wireup::PackReader reader(input);
  wireup::PackWriter writer;
  while (reader.ok() && reader.remaining() > 0) {
    const uint8_t kind = reader.U8();
    writer.U8(kind);
    switch (kind % 8) {
      case 0:
        writer.U16(reader.U16());
        break;
      case 1:
        writer.Time(reader.Time());
        break;
      case 2:
        writer.Mem(reader.Mem());
        break;
      case 3:
        writer.Str(reader.Str());
        break;
      case 4:
        writer.U16Array(reader.U16Array());
        break;
      case 5:
        writer.U32Array(reader.U32Array());
        break;
      case 6:
        writer.U64Array(reader.U64Array());
        break;
      default:
        writer.StrArray(reader.StrArray());
    }
  }
  if (reader.ok() && writer.bytes() != input) std::abort();
  return 0;
}
