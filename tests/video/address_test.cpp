#include "video/address.h"

#include <gtest/gtest.h>

#include "kiln/error.h"

namespace kiln::video {
namespace {

TEST(Address, PasswordsAreHidden) {
  const std::pair<const char*, const char*> cases[] = {
      {"rtsp://admin:hunter2@cam:554/live?channel=1", "rtsp://admin:***@cam:554/live?channel=1"},
      {"rtsp://me@example.org:hun@ter2@[::1]:554/", "rtsp://me@example.org:***@[::1]:554/"},
      {"RTSP://admin:hun/ter#2?@cam/live", "RTSP://admin:***@cam/live"},
      {"rtsp://admin:123/hunter2@cam/live", "rtsp://admin:***@cam/live"},
      {"rtsp://admin:hun@ter/2@cam/live", "rtsp://admin:***@cam/live"},
      {"rtsp://admin:a&key=b/2@cam/live", "rtsp://admin:***"},
      {"https://hunter2@cam/live", "https://***@cam/live"},
      {"http://cam:81/video.cgi?user=admin&PWD=hun@ter2&rate=5", "http://cam:81/video.cgi?user=admin&PWD=***&rate=5"},
      {"rtsp://a:b@cam/user=admin_password=hunter2_channel=1.sdp", "rtsp://a:***@cam/user=admin_password=***"},
      {"srt://cam:9000?passphrase=hunter2", "srt://cam:9000?passphrase=***"},
      {"http://cam/clip@2x.mp4", "http://cam/clip@2x.mp4"},
      {"videos/a:b@c?pwd=1.mp4", "videos/a:b@c?pwd=1.mp4"}};
  for (const auto& [address, shown] : cases) EXPECT_EQ(without_password(address), shown);
}

TEST(Address, APasswordIsTakenAsItIsTyped) {
  EXPECT_EQ(with_escaped_password("rtsp://admin:a/b#c?@cam/live"), "rtsp://admin:a%2Fb%23c%3F@cam/live");
  for (const char* plain : {"rtsp://admin:a@b@cam/live", "http://cam:81/a@2x.mp4", "http://a:b@cam/?pwd=c@d"}) {
    EXPECT_EQ(with_escaped_password(plain), plain);
  }
  EXPECT_THROW(with_escaped_password("rtsp://admin:a@b/c@cam/live"), Error);
}

}  // namespace
}  // namespace kiln::video
