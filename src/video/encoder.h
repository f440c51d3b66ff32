#pragma once

#include "video/complaints.h"

namespace kiln::video {

/// One stream of a file that is being written, with its encoder.
class Encoder {
 public:
  Encoder(const av::Codec* codec, av::Rational time_base, Complaints& complaints);

  /// To be set up before open().
  av::CodecContext* context() const { return context_.get(); }
  void set(const char* option, const std::string& value) const { av::set_option(context(), option, value); }
  /// Adds the stream to `file`, whose header is not yet written.
  av::Stream* open(av::FormatContext* file, av::Options& options);

  /// Null ends the stream. `duration` is for the last packet, which has no successor to give it one.
  void encode(const av::Frame* frame, int64_t duration = 0);

 private:
  av::Rational time_base_;
  std::shared_ptr<av::CodecContext> context_;
  av::FormatContext* file_ = nullptr;
  int index_ = 0;
};

}  // namespace kiln::video
