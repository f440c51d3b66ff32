#include "kiln/pipeline.h"

#include <gtest/gtest.h>

#include "video/clips.h"

namespace kiln {
namespace {

using LibraryPipeline = test::WithClips;

TEST_F(LibraryPipeline, IsExportedWithTheTracker) {
  Pipeline pipeline(Engine::open(KILN_EXAMPLE, {.device = "cpu", .effort = 0}), {.max_frames = 1, .keep_frames = true});
  pipeline.add(clip("a.mp4", "-c:v mpeg4"));
  EXPECT_EQ(pipeline.next().value().pixels->rgb().size(), 200 * 120 * 3);
  EXPECT_EQ(pipeline.next().value().kind, PipelineResult::Kind::end);

  std::vector<Detection> found{{0, 0.9F, 0, 0, 9, 9}};
  Tracker().update(found);
  EXPECT_EQ(found[0].track, 1);
}

}  // namespace
}  // namespace kiln
