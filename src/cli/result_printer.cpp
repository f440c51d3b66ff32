#include "cli/result_printer.h"

#include <fmt/core.h>

#include "cli/terminal.h"

namespace kiln::cli {

Objects ResultPrinter::labelled(std::vector<Detection> found) const {
  Objects objects;
  for (Detection& object : found) {
    std::string label = detector_.label(object.class_index);
    objects.push_back({std::move(object), std::move(label)});
  }
  return objects;
}

void ResultPrinter::print(const Source& source, const PipelineResult* frame, const Objects& objects) {
  ++picture_count_;
  const std::string name = source.file;
  const Task task = detector_.traits().task.value();
  if (!json_) {
    const std::string place = frame != nullptr ? fmt::format("{}, frame {}", name, frame->frame) : name;
    return print_line(objects_text(place, objects, task));
  }
  Json::Members members{{"source", name}};
  if (frame != nullptr) {
    members.emplace_back("frame", frame->frame);
    members.emplace_back("time", Json::rounded(frame->time, 6));
  }
  members.emplace_back(task == Task::classify ? "classes" : "detections", objects_json(objects, task));
  print_line(Json::object(members).text());
}

void ResultPrinter::print_failure(const Source& source, const Error& error) {
  ++failure_count_;
  print_error(error);
  if (json_) print_line(Json::object({{"source", source.file.string()}, {"error", error.what()}}).text());
}

}  // namespace kiln::cli
