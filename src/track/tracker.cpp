// ByteTrack (Zhang et al., ECCV 2022): the sure detections are paired with the tracks first, and then the doubtful
// ones, which are often objects that are partly hidden, with the tracks that are left.
#include "kiln/tracker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "track/assignment.h"
#include "track/motion.h"

namespace kiln {
namespace {

struct Track {
  track::Motion motion;
  int class_index = 0;
  std::optional<int64_t> id{};  ///< none until it is confirmed
  double unseen_for = 0;        ///< in frames; 0 once it is paired in this one
};

track::Box box_of(const Detection& one) {
  return {(one.x1 + one.x2) / 2.0, (one.y1 + one.y2) / 2.0, double{one.x2} - one.x1, double{one.y2} - one.y1};
}

}  // namespace

struct Tracker::State {
  static constexpr float score_to_confirm = 0.85F;

  /// Pairs the tracks that `takes_part` with `open` detections, and leaves the rest of those in `open`.
  template <class Filter>
  void pair(const Filter& takes_part, std::vector<Detection*>& open) {
    // Classes flicker, as between car and truck, so another class only counts against a pair.
    constexpr double for_other_class = 0.7;
    // The lower a score, the more the boxes must overlap: from a fifth, up to a half.
    constexpr float least_likeness = 0.2F, least_trust = 0.4F;
    std::vector<track::Box> boxes;
    for (const Detection* one : open) boxes.push_back(box_of(*one));
    std::vector<std::vector<track::Pairing>> rows(tracks.size());
    for (size_t row = 0; row < tracks.size(); ++row) {
      if (tracks[row].unseen_for == 0 || !takes_part(tracks[row])) continue;
      const track::Box expected = tracks[row].motion.box();
      for (int column = 0; column < std::ssize(open); ++column) {
        const double overlap = track::overlap(expected, boxes[column]);
        if (overlap * std::max(open[column]->score, least_trust) <= least_likeness) continue;
        const double weight =
            open[column]->score * (open[column]->class_index == tracks[row].class_index ? 1 : for_other_class);
        rows[row].push_back({column, overlap * weight});
      }
    }
    const std::vector<int> columns = track::best_assignment(rows, static_cast<int>(open.size()));
    for (size_t row = 0; row < tracks.size(); ++row) {
      if (columns[row] < 0) continue;
      Detection& seen = *std::exchange(open[columns[row]], nullptr);
      Track& one = tracks[row];
      one.motion.correct(boxes[columns[row]]);
      one.class_index = seen.class_index;
      one.unseen_for = 0;
      if (!one.id) one.id = ++last_id;
      seen.track = one.id;
    }
    std::erase(open, nullptr);
  }

  TrackerOptions options;
  std::vector<Track> tracks;
  int64_t last_id = 0;
  bool is_first_frame = true;
};

Tracker::Tracker(const TrackerOptions& options) : state_(std::make_unique<State>(State{options})) {
  for (const float score : {options.start_score, options.min_score}) {
    if (!(score >= 0 && score <= 1)) fail("a tracker's scores must be from 0 to 1, not {}", score);
  }
  if (options.max_gap < 0) fail("a track's longest gap cannot be {} frames", options.max_gap);
}

Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

void Tracker::update(std::vector<Detection>& detections, double steps) {
  if (!(steps > 0)) fail("the steps between two frames must be above 0, not {}", steps);
  State& state = *state_;
  std::erase_if(state.tracks, [&](const Track& one) { return one.unseen_for + steps > state.options.max_gap + 1.0; });
  for (Track& one : state.tracks) {
    if (one.unseen_for > 0) one.motion.keep_size();
    one.motion.predict(steps);
    one.unseen_for += steps;
  }

  std::vector<Detection*> sure, doubtful;
  for (Detection& one : detections) {
    one.track.reset();
    if (!(one.score > state.options.min_score) || !std::isfinite(one.x1 + one.y1 + one.x2 + one.y2)) continue;
    (one.score >= state.options.start_score ? sure : doubtful).push_back(&one);
  }
  state.pair([](const Track& one) { return one.id.has_value(); }, sure);
  state.pair([](const Track& one) { return one.id.has_value(); }, doubtful);
  state.pair([](const Track& one) { return !one.id; }, sure);

  std::erase_if(state.tracks, [](const Track& one) { return !one.id && one.unseen_for > 0; });
  for (Detection* one : sure) {
    if (state.is_first_frame || one->score >= State::score_to_confirm) one->track = ++state.last_id;
    state.tracks.push_back({track::Motion(box_of(*one)), one->class_index, one->track});
  }
  state.is_first_frame = false;
}

void Tracker::rescale(double across, double down) {
  for (Track& one : state_->tracks) one.motion.rescale(across, down);
}

}  // namespace kiln
