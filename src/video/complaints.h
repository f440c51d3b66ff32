#pragma once

#include <string>

#include "video/libav.h"

namespace kiln::video {

/// Keeps the errors that FFmpeg logs about one reader or writer, which it would print. It reports many faults in no
/// other way. What it logs for other code in the process is printed as before.
class Complaints {
 public:
  Complaints();
  Complaints(const Complaints&) = delete;
  Complaints& operator=(const Complaints&) = delete;
  ~Complaints();

  /// While one lives, the messages of its thread come here.
  class Scope {
   public:
    explicit Scope(Complaints& complaints);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Complaints* outer_;
  };

  /// Takes those of a codec's own threads too. Call it before the codec is opened.
  void follow(av::CodecContext* codec) { av::opaque(codec) = this; }

  /// Only the first is kept, since the rest follow from it.
  void add(const std::string& message);
  std::string first() const;
  void clear();

 private:
  static void receive(void* object, int level, const char* format, va_list arguments);

  std::string first_;
};

}  // namespace kiln::video
